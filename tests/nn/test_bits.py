import pytest
import torch

from sdv_bitshift.nn import ResBitEmbedding, ResBitLoss


@pytest.mark.parametrize("n_classes", [1, 2, 3, 10, 50, 64, 1_000])
def test_decoding_finds_the_likeliest_real_code(n_classes):
    loss, codes = ResBitLoss(n_classes), ResBitEmbedding(n_classes)(torch.arange(n_classes))
    logits = torch.randn(7, 40, loss.num_bits, generator=torch.Generator().manual_seed(0))
    assert torch.equal(loss.decode(logits), (logits @ codes.T).argmax(-1))
    assert torch.equal(loss.decode(codes - 0.5), torch.arange(n_classes))


@pytest.mark.parametrize("size", [1, 200])
@pytest.mark.parametrize("n_classes", [1, 2, 3, 10, 50, 64, 1_000])
def test_the_loss_is_cross_entropy_over_every_class(n_classes, size):
    loss, codes = ResBitLoss(n_classes), ResBitEmbedding(n_classes)(torch.arange(n_classes))
    logits = torch.randn(40, loss.num_bits, generator=torch.Generator().manual_seed(0)) * size
    labels, logits = torch.arange(40) * 7 % n_classes, logits.requires_grad_()
    ours, plain = loss(logits, labels), torch.nn.functional.cross_entropy(logits @ codes.T, labels)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(v, logits) for v in (ours, plain)), atol=1e-4, rtol=0
    )


def test_the_embedding_follows_dtype_and_device_and_refuses_other_indices():
    assert ResBitEmbedding(5).double()(torch.tensor([1])).dtype == torch.float64
    assert ResBitEmbedding(5).to("meta")(torch.tensor([1], device="meta")).is_meta
    for index in (-1, 5):
        with pytest.raises(IndexError):
            ResBitEmbedding(5)(torch.tensor([index]))
