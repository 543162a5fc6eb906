"""Stands in for WaveGlow's submodule, from which it takes only a spectrogram."""

import torch

BANDS = 4


class TacotronSTFT:
    def __init__(self, hop_length: int, **_: object) -> None:
        self.hop = hop_length

    def mel_spectrogram(self, audio: torch.Tensor) -> torch.Tensor:
        frames = audio.unfold(-1, self.hop, self.hop)
        return torch.abs(torch.fft.rfft(frames))[..., :BANDS].log1p().transpose(1, 2)


def contiguous_qr(matrix: torch.Tensor) -> list[torch.Tensor]:
    """NCCL refuses WaveGlow's column-major weights, which `.cuda()` once made contiguous."""
    return [factor.contiguous() for factor in torch.linalg.qr(matrix)]


vars(torch)["qr"] = contiguous_qr
