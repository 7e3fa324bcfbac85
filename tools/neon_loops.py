"""Estimates how close the inner loops of an aarch64 build come to each core's multiply peak, with llvm-mca.

The listing is that of llvm-objdump: see docs/performance.md.
"""

import argparse
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

CORES = ("cortex-a55", "neoverse-n1", "neoverse-v2")
# An independent instruction of each kind, for register `n`.
MULTIPLIES = {
    "sdot": "sdot v{n}.4s, v30.16b, v31.16b",
    "smmla": "smmla v{n}.4s, v30.16b, v31.16b",
    "fmla": "fmla v{n}.4s, v30.4s, v31.4s",
}
MIN_MULTIPLIES = 16


def loops(listing: str) -> Iterator[list[str]]:
    """The instructions from the target of a backward branch to that branch, if they hold the innermost multiplies."""
    code: dict[int, str] = {}
    last_end = -1
    for line in listing.splitlines():
        if not (match := re.match(r"\s*([0-9a-f]+):\s+(.*?)\s*(//.*|<.*)?$", line)):
            code, last_end = {}, -1
            continue
        address, branch = int(match[1], 16), re.match(r"((b|b\.\w+|[ct]bn?z|bl|adrp)\s.*)0x([0-9a-f]+)$", match[2])
        code[address] = f"{branch[1]}." if branch else match[2]
        if branch and last_end < (start := int(branch[3], 16)) < address and start in code:
            loop = [text for at, text in code.items() if at >= start]
            if sum(text.split()[0] in MULTIPLIES for text in loop) >= MIN_MULTIPLIES:
                last_end = address
                yield loop


def cycles(mca: str, core: str, instructions: list[str]) -> float:
    command = [mca, "-mtriple=aarch64", f"-mcpu={core}", "-iterations=100"]
    report = subprocess.run(command, input="\n".join(instructions), capture_output=True, text=True, check=True).stdout
    return int(re.findall(r"Total Cycles:\s+(\d+)", report)[0]) / 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("listing", type=Path)
    parser.add_argument("--mca", default="llvm-mca-19")
    parser.add_argument("--show", action="store_true", help="print each loop")
    args = parser.parse_args()
    rows = set()
    for loop in loops(args.listing.read_text()):
        counts = Counter(instruction.split()[0] for instruction in loop)
        kind = max(MULTIPLIES, key=lambda kind: counts[kind])
        bare = [MULTIPLIES[kind].format(n=n % 24) for n in range(counts[kind])]
        cores = CORES[2:] if kind == "smmla" else CORES
        shares = (f"{core} {cycles(args.mca, core, bare) / cycles(args.mca, core, loop):.0%}" for core in cores)
        row = f"{counts[kind]:4} {kind:5} in {len(loop):4} instructions, {counts['zip1']:2} zip1: {', '.join(shares)}"
        rows.add(row + ("\n" + "; ".join(loop) if args.show else ""))
    print("\n".join(sorted(rows)))


if __name__ == "__main__":
    main()
