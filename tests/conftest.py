import os

# Tests run two at a time. This must be set before torch and numpy load.
os.environ["OMP_NUM_THREADS"] = "1"


def pytest_addoption(parser):
    parser.addoption(
        "--precision",
        choices=["float32", "bfloat16"],
        help="of matrix products, in place of the one that suits this machine",
    )


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore:Too few identities hold some values")
    config.addinivalue_line("filterwarnings", "ignore:Entities repeat in this table")
    config.addinivalue_line("filterwarnings", "ignore:With recipe='paper', each sampled row")
    if precision := config.getoption("--precision"):
        import torch

        from sdv_bitshift.nn.device import Hardware

        choose = Hardware.choose
        Hardware.choose = lambda enable_gpu: Hardware(
            choose(enable_gpu=enable_gpu).device, getattr(torch, precision)
        )
