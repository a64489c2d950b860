"""Recurrent layers over packed sequences, whose batch sizes may be on the device."""

import torch

from ._engines import with_sizes_on_cpu

gru = with_sizes_on_cpu(torch.ops.aten.gru.data)
lstm = with_sizes_on_cpu(torch.ops.aten.lstm.data)
rnn_relu = with_sizes_on_cpu(torch.ops.aten.rnn_relu.data)
rnn_tanh = with_sizes_on_cpu(torch.ops.aten.rnn_tanh.data)
