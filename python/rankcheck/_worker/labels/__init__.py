"""Answers the command's one request to read a file of labels. It runs in rankcheck's own Python."""

from ..base.channel import CHANNEL_FD, Channel
from .files import LabelError, read_labels


def serve() -> None:
    channel = Channel(CHANNEL_FD)
    request = channel.receive()
    try:
        labels = read_labels(request["bytes"], request["column"])
    except LabelError as error:
        channel.send({"type": "refused", "message": str(error)})
    else:
        channel.send({"type": "labels", "labels": labels})
