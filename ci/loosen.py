"""Makes a shared library load with the C++ library of manylinux_2_28: python ci/loosen.py FILE

Its few symbols from a newer one lose their versions. The program that links it statically to
today's C++ library then supplies them.
"""

import sys

from elftools.elf.elffile import ELFFile

NEWEST = {"GLIBCXX": [3, 4, 24], "CXXABI": [1, 3, 11]}
UNVERSIONED = (1).to_bytes(2, sys.byteorder)
# Where an entry of .gnu.version_r has the hash and the name of its version, in four bytes each.
HASH, NAME = 0, 8


def is_too_new(version: str) -> bool:
    family, _, number = version.partition("_")
    return family in NEWEST and [*map(int, number.split("."))] > NEWEST[family]


def loosen(path: str) -> None:
    with open(path, "r+b") as file:
        elf = ELFFile(file)
        needs, symbols = map(elf.get_section_by_name, [".gnu.version_r", ".gnu.version"])
        changes, loosened, start = {}, set(), needs["sh_offset"]
        for library, entries in needs.iter_versions():
            versions, place = list(entries), start + library["vn_aux"]
            for version in versions:
                if is_too_new(version.name):
                    old = next(each for each in versions if not is_too_new(each.name))
                    changes[place + HASH] = old["vna_hash"].to_bytes(4, sys.byteorder)
                    changes[place + NAME] = old["vna_name"].to_bytes(4, sys.byteorder)
                    loosened.add(version["vna_other"])
                place += version["vna_next"]
            start += library["vn_next"]
        for index, symbol in enumerate(symbols.iter_symbols()):
            if symbol["ndx"] in loosened:
                changes[symbols["sh_offset"] + 2 * index] = UNVERSIONED
        for place, data in changes.items():
            file.seek(place)
            file.write(data)


if __name__ == "__main__":
    loosen(sys.argv[1])
