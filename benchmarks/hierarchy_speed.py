"""Grade every pair of blocks of a 32,768-latent dictionary, on planted activations.

The blocks are 128, 512, 2048, 8192 and 32768, with 40 latents active and a width of 256. It reads
an `activations` file, so no encoding or null is timed. The probes for S_res take minutes more, and
the figure in the docs leaves them out with --no-sres.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from sway.events import Events
from sway.models.sae.activations import read_activations
from sway.probes.sae.hierarchy import grading
from sway.probes.sae.hierarchy.record import gather
from sway.probes.sae.hierarchy.reporting import describe
from sway.probes.sae.hierarchy.rules import Rules

BLOCKS = [128, 512, 2048, 8192, 32768]
ACTIVE, WIDTH, PATHS = 40, 256, 6
MOST_SECONDS, MOST_GB = 120, 2


def plant(path: Path, tokens: int) -> None:
    """Each token takes some paths down a tree, and is filled up to 40 with random latents."""
    rng = np.random.default_rng(0)
    w_dec = (rng.standard_normal((BLOCKS[-1], WIDTH)) / WIDTH**0.5).astype(np.float32)
    spans = list(pairwise([0, *BLOCKS]))
    leaves = BLOCKS[-1] - BLOCKS[-2]
    popularity = rng.permutation(np.arange(1, leaves + 1) ** -0.7)
    drawn = rng.choice(leaves, (tokens, PATHS), p=popularity / popularity.sum())
    on_paths = [low + drawn * (high - low) // leaves for low, high in spans]
    candidates = np.hstack([*on_paths, rng.integers(BLOCKS[-1], size=(tokens, ACTIVE))])
    columns = np.sort([list(dict.fromkeys(row.tolist()))[:ACTIVE] for row in candidates])
    values = rng.uniform(0.5, 1.5, columns.size).astype(np.float32)
    latents = csr_array((values, columns.ravel(), np.arange(tokens + 1) * ACTIVE))
    latents.resize(tokens, BLOCKS[-1])
    np.savez(
        path,
        latents_data=latents.data,
        latents_indices=latents.indices,
        latents_indptr=latents.indptr,
        resid=latents @ w_dec + 0.1 * rng.standard_normal((tokens, WIDTH), dtype=np.float32),
        w_dec=w_dec,
        token_ids=rng.zipf(1.2, tokens) % 50_000,
    )


def peak_gb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def grade(path: Path, *, sres: bool) -> dict:
    """Everything that the probe does with an activations file."""
    rules, started = Rules(), time.perf_counter()
    source = read_activations(str(path), print)
    record = gather(source, BLOCKS, rules)
    unprobed = rules.model_copy(update={"sres_max_children": 0})
    graded = grading.grade(record, source, unprobed, 0.01, Events())
    evidence, _ = describe(record, graded, rules, None)
    found = {
        "seconds": time.perf_counter() - started,
        "peak_gb": peak_gb(),
        "l0": evidence.l0,
        "edges": [pair.funnel["edges"] for pair in evidence.block_pairs],
    }
    if sres:
        started = time.perf_counter()
        graded = grading.grade(record, source, rules, 0.01, Events())
        probed = [one.edges.child[np.isfinite(one.directions.sres)] for one in graded.levels]
        found |= {
            "sres_seconds": time.perf_counter() - started,
            "sres_peak_gb": peak_gb(),
            "sres_children": len(np.unique(np.concatenate(probed))),
            "real_children": len(graded.children_with("real")),
        }
    return found


def measure(tokens: int, *flags: str) -> dict:
    """Planting and grading each get a process, so that the peak memory is grading's alone."""
    with tempfile.TemporaryDirectory() as folder:
        path, script = str(Path(folder, "planted.npz")), [sys.executable, "-m", __spec__.name]
        subprocess.run([*script, "--plant", path, "--tokens", str(tokens)], check=True)
        found = json.loads(subprocess.check_output([*script, "--grade", path, *flags]))
    print(f"{tokens:,} tokens: {json.dumps(found)}", flush=True)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=50_000)
    parser.add_argument("--no-sres", action="store_true", help="leave out the probes")
    parser.add_argument("--plant", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--grade", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.plant:
        plant(given.plant, given.tokens)
        return 0
    if given.grade:
        print(json.dumps(grade(given.grade, sres=not given.no_sres)))
        return 0
    small = measure(given.tokens, "--no-sres") if given.no_sres else measure(given.tokens)
    # One slow run at the small size would flatter the ratio.
    repeats = [small, *(measure(given.tokens, "--no-sres") for _ in range(2))]
    fastest = min(found["seconds"] for found in repeats)
    ratio = measure(10 * given.tokens, "--no-sres")["seconds"] / fastest
    print(f"Ten times the tokens took {ratio:.1f} times as long as the fastest of three.")
    met = small["seconds"] < MOST_SECONDS and small["peak_gb"] < MOST_GB and ratio <= 10
    return 0 if met and all(small["edges"]) else 1


if __name__ == "__main__":
    sys.exit(main())
