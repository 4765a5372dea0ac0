"""torch's Adam, without its guards against torch.compile. In torch 2.14 they import the compiler, which takes seconds.

tests/training/test_start_up.py shows when this can go.
"""

import inspect

import torch


class Adam(torch.optim.Adam):
    """With `decoupled_weight_decay` it is AdamW."""

    add_param_group = inspect.unwrap(torch.optim.Adam.add_param_group)
    zero_grad = inspect.unwrap(torch.optim.Adam.zero_grad)
    state_dict = inspect.unwrap(torch.optim.Adam.state_dict)
    load_state_dict = inspect.unwrap(torch.optim.Adam.load_state_dict)
    step = torch.no_grad()(inspect.unwrap(torch.optim.Adam.step))
