"""A download may skip its test only for a reason that lies with the hub."""

from unittest.mock import Mock

import pytest
from downloads import download
from huggingface_hub import errors


def answer(kind, status):
    return kind("the reason", response=Mock(status_code=status, headers={}))


@pytest.mark.parametrize(
    ("error", "skips"),
    [
        (errors.LocalEntryNotFoundError("the reason"), True),
        (answer(errors.RepositoryNotFoundError, 404), True),
        (answer(errors.HfHubHTTPError, 403), True),
        (answer(errors.HfHubHTTPError, 404), False),  # the model is there, but not the file
        (OSError("the reason"), False),
        (TypeError("the reason"), False),
    ],
)
def test_only_the_hubs_absence_or_refusal_skips(error, skips, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", Mock(side_effect=error))
    with pytest.raises(BaseException, match="the reason") as raised:
        download("owner/model", "tokenizer.json", tmp_path)
    assert raised.type is (pytest.skip.Exception if skips else type(error))
