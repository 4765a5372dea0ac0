import pytest

from helm_rllib.errors import UserError
from helm_rllib.frozen.sources import locate
from helm_rllib.frozen.vocabulary import token_texts


@pytest.mark.parametrize(
    ("typed", "ours"),
    [
        ("ViT-B/16", "clip-vit-b-16"),
        ("RN50", "clip-rn50"),
        ("CLIP-RN50", "clip-rn50"),
        ("ViT-L/14@336px", "clip-vit-l-14-336"),
        ("random:ViT-B-32-quickgelu", "random:clip-vit-b-32"),
        ("hf-hub:laion/CLIP-ViT-B-32-laion2B-s34B-b79K", "laion/CLIP-ViT-B-32-laion2B-s34B-b79K"),
    ],
)
def test_another_librarys_name_gets_ours(typed, ours):
    with pytest.raises(UserError, match=f"write {ours}$"):
        locate(typed)


def test_tokens_are_shown_as_the_text_that_they_stand_for():
    assert token_texts({"Ġcat": 0, "Ã©": 1, "Ċ": 2}) == {0: " cat", 1: "é", 2: "\\n"}
    assert token_texts({"▁café": 0}) == {0: " café"}
