"""The thresholds by which edges are graded. The probe and `sway selftest` share them."""

from pydantic import Field

from sway.suite.mapping import Spec
from sway.suite.spec import Share


class Rules(Spec):
    fire_threshold: float = Field(0.001, ge=0)
    """A latent fires on a token when it exceeds this."""
    min_coverage: float = Field(0.5, gt=0, le=1)
    """An edge's parent fires on at least this share of its child's tokens."""
    min_count: int = Field(20, ge=1)
    """The fewest firings of either end of an edge."""
    min_joint: int = Field(30, ge=1)
    """The fewest tokens on which both ends of an edge fire."""
    min_gain: float = 0.01
    """Zeroing either end must raise the error on the child's tokens by this share."""
    frequent_mass: float = Field(0.5, ge=0, lt=1)
    """The commonest token ids, up to this share of all tokens, are left out to test survival."""
    min_rest_count: int = Field(5, ge=1)
    """With fewer firings on the other tokens, a child's survival is untestable."""
    min_survival: float = Field(0.5, ge=0)
    """An edge that keeps less of its coverage on the other tokens is driven by frequency."""
    min_pmi: float = 0.5
    """An edge with less pointwise mutual information is at chance level."""
    duplicate_share: Share = 0.9
    """A child that holds this share of its parent's energy only renames it."""
    superparent_share: float = Field(0.3, gt=0)
    """A parent with edges to this share of a later block is a superparent."""
    superparent_rate: Share = 0.1
    """A superparent that fires on this share of all tokens is a strict one."""
    split_redundancy: Share = 0.5
    """A parent is split when its children overlap this much (mean Jaccard) where it fires."""
    max_siblings: int = Field(512, ge=2)
    """Redundancy is measured among a parent's most frequent children, up to this many."""
    absorbed_share: float = Field(0.5, gt=0)
    """A child absorbs a silent parent if it writes this share of the parent's usual activation."""
    composed_share: float = Field(0.5, gt=0, le=1)
    """A child is composed of two parents if their decoder rows explain this share of its own."""
    sres_rank: int = Field(5, ge=1)
    """Both ends must be among this many latents that lie nearest the child's probe."""
    sres_min_count: int = Field(50, ge=1)
    """A child with fewer firings gets no probe."""
    sres_max_children: int = Field(4000, ge=0)
    """The most children probed in each pair of blocks, most frequent first."""
    sres_min_negatives: int = Field(10, ge=1)
    """A child that is silent on fewer tokens gets no probe."""
    sres_max_positives: int = Field(4000, ge=1)
    """The most tokens on which the child fires that a probe is fitted on."""
    sres_negative_ratio: int = Field(4, ge=1)
    """Silent tokens sampled for each of those."""
    sres_l2: float = Field(1e-4, ge=0)
    """The penalty on a probe's squared weights."""
    sres_steps: int = Field(300, ge=1)
    """Full-batch Adam steps for each probe."""
    sres_rate: float = Field(0.05, gt=0)
    """Their learning rate."""
