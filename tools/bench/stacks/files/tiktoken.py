"""Stands in for tiktoken, which downloads its vocabulary. Each byte is a token."""


class Encoding:
    eot_token = max_token_value = 255

    def encode(self, text: str) -> list[int]:
        return list(text.encode())

    def decode(self, tokens: list[int]) -> str:
        return "".join(chr(ord("a") + token % 26) for token in tokens)


def get_encoding(name: str) -> Encoding:
    return Encoding()
