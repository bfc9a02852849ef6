"""Shows answers and reports. All HTML is made here, so model text can run and fetch nothing."""
