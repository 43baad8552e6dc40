"""Files from the Hugging Face hub, for the tests that use a real model's."""

import huggingface_hub
import pytest
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, RepositoryNotFoundError

REFUSALS = 401, 403, 429


def download(repository, name, folder):
    """Skips the test if the hub cannot be reached or refuses the model. Other errors fail it."""
    try:
        return huggingface_hub.hf_hub_download(repository, name, local_dir=folder)
    except LocalEntryNotFoundError as error:  # the client's error for a failed first request
        pytest.skip(f"the hub does not answer for {repository}: {error.__cause__ or error}")
    except HfHubHTTPError as error:
        if isinstance(error, RepositoryNotFoundError) or error.response.status_code in REFUSALS:
            pytest.skip(f"the hub refuses {repository}: {error}")
        raise
