"""Makes the embedded model Active, puts it in the image, and has JupyterLab open the quickstart."""

import json
import shutil
import sys
import tomllib
from pathlib import Path

from nbprovider.providers.embedded.server import serve
from nbprovider.runtime import bridge
from nbprovider.runtime.paths import config_folder, make_private

config = Path(__file__).with_name("config.toml")
shutil.copy(config, make_private(config_folder()))

model = tomllib.loads(config.read_text())["provider"][0]["model"]
print("Ready:", bridge.run(lambda: serve(model, lambda _: None)).model)

lab_config = Path(sys.prefix, "etc", "jupyter", "jupyter_lab_config.json")
lab_config.write_text(json.dumps({"LabApp": {"default_url": "/lab/tree/notebooks/quickstart.ipynb"}}))
