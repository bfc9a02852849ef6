from tests.support.local_models import smol_gguf, smol_model  # noqa: F401
