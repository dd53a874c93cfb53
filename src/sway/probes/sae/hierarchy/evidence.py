"""What `hierarchy` reports. Latents are named by their index in the whole dictionary."""

from typing import Literal, get_args

from sway.probes.base import Evidence
from sway.results.record import Record

Status = Literal[
    "superparent",
    "no_reconstruction",
    "frequency",
    "chance",
    "duplicate",
    "common_tokens",
    "shared_topic",
    "composed",
    "no_direction",
    "untested",
    "real",
]
STATUSES: tuple[Status, ...] = get_args(Status)

KNOWN_LIMITS = {
    "absorption": "it is missed if the child's decoder row hardly holds the parent's",
    "shared topic": "it is missed if the texts are not marked, or change topic within",
    "composition": "it is missed if the child's decoder row hardly holds its parents'",
}


class Edge(Record):
    parent: int
    child: int
    status: Status
    joint_count: int
    coverage: float
    """The share of the child's tokens on which the parent fires."""
    forward_coverage: float
    pmi: float
    deviation: float
    """Coverage, less the parent's firing rate."""
    parent_gain: float
    child_gain: float
    survival: float | None
    """Null if the child hardly fires outside the commonest tokens."""
    energy_share: float
    negative_share: float
    """The share of the child's silent tokens on which the parent fires."""
    sres: float | None
    parent_rank: int | None
    child_rank: int | None
    sres_pass: bool | None
    """Null if the edge was not probed."""
    within_text_z: float | None = None
    """Joint firings against the child's being moved within each text. Null if not tested."""


class Absorption(Record):
    """A child that carries an earlier latent's direction, and fires in its place."""

    parent: int
    child: int
    cosine: float
    carried: float
    """What the child writes along the parent's row, over what the parent usually writes."""
    coverage: float


class Composition(Record):
    """A child whose direction is mostly those of two earlier latents."""

    child: int
    parents: tuple[int, int]
    explained: float
    """The share of its decoder row's squared length that theirs span."""


class Context(Record):
    activation: float
    before: str
    token: str
    after: str


class Latent(Record):
    latent: int
    label: str | None
    count: int
    """The tokens on which it fires."""
    contexts: list[Context]
    """Where it is most active, with no wording twice."""


class Coverage(Record):
    """How much of a parent its children account for."""

    support: float
    """The share of its firings on which any latent of that block fires."""
    mass: float
    """The same for its energy."""
    kept_support: float
    """Counting only its own children."""
    kept_mass: float
    support_upper: float
    """Bounds `kept_support`."""


class Parent(Coverage):
    latent: int
    children: tuple[int, int] | None = None
    """The later block that these figures are about."""
    out_degree: int
    firing_rate: float
    top_energy_share: float
    """The most of its energy that any one latent of that block holds."""
    redundancy: float
    """The mean Jaccard index of its children, over the tokens where it fires."""
    global_redundancy: float | None


class Degrees(Record):
    top1_share: float
    multi_parent_fraction: float
    gini: float


class BlockPair(Record):
    parents: tuple[int, int]
    """The block's first latent, and one past its last."""
    children: tuple[int, int]
    live_children: int
    real_children: int
    funnel: dict[str, int]
    """How many `edges` there are, and how many end in each status."""
    dropped_low_joint: int
    """Pairs that only `min_joint` keeps from being edges."""
    pairs_without_pmi: int
    frequency_driven_share: float | None
    """Of the edges whose survival can be tested."""
    chance_level_edges: int
    degrees: Degrees
    joint_coverage: Coverage | None
    """The mean over parents that have an edge."""


class HierarchyEvidence(Evidence):
    num_tokens: int
    blocks: list[int]
    hook: str | None
    nmse: float
    median_nmse: float
    """The same for the median token. A few tokens with huge activations can flatter `nmse`."""
    l0: float
    dead_share: float
    block_pairs: list[BlockPair]
    edges: list[Edge]
    """The best 10,000. The artifact edges.csv has all."""
    parents: list[Parent]
    """Every latent that has a child, once for each block in which it has any."""
    superparents: list[int]
    strict_superparents: list[int]
    split_parents: list[int]
    """Parents whose children fire together, by `redundancy`."""
    renamed_parents: list[int]
    """Parents nearly all of whose energy lies with one latent of that block."""
    duplicates: list[tuple[int, int]]
    """Pairs in one block that each cover the other. At most 10,000; in_block.csv has all."""
    in_block_edges: list[tuple[int, int]]
    """Pairs in one block where the first contains the second. At most 10,000 too."""
    known_limits: dict[str, str]
    """What these metrics cannot see."""
    absorptions: list[Absorption] = []
    compositions: list[Composition] = []
    """At most 10,000 of each, the clearest first."""
    least_cosine: float | None = None
    """The cosine between decoder rows that those two need, to be more than chance."""
    latents: list[Latent] = []
    """Those that the tree and tables show. The artifact latents.jsonl has all live ones."""
