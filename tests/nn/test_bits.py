import pytest
import torch

from sdv_bitshift.nn import ResBitEmbedding, ResBitLoss


@pytest.mark.parametrize("n_classes", [1, 2, 3, 10, 50, 64, 1_000])
def test_decoding_finds_the_likeliest_real_code(n_classes):
    loss, codes = ResBitLoss(n_classes), ResBitEmbedding(n_classes)(torch.arange(n_classes))
    logits = torch.randn(7, 40, loss.num_bits, generator=torch.Generator().manual_seed(0))
    assert torch.equal(loss.decode(logits), (logits @ codes.T).argmax(-1))
    assert torch.equal(loss.decode(codes - 0.5), torch.arange(n_classes))


def test_the_loss_of_no_opinion_is_a_coin_for_each_bit():
    loss = ResBitLoss(50)(torch.zeros(3, 11), torch.tensor([0, 7, 49]))
    assert loss.item() == pytest.approx(11 * 0.693147)


def test_the_embedding_follows_dtype_and_device_and_refuses_other_indices():
    assert ResBitEmbedding(5).double()(torch.tensor([1])).dtype == torch.float64
    assert ResBitEmbedding(5).to("meta")(torch.tensor([1], device="meta")).is_meta
    for index in (-1, 5):
        with pytest.raises(IndexError):
            ResBitEmbedding(5)(torch.tensor([index]))
