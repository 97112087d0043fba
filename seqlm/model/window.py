"""A model that reads its last few tokens anew for each prediction, for NumPy and for Aesara.

Its state is those tokens' ids plus one, oldest first, with zeros where there are none yet.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from seqlm.model.layers import Layer
from seqlm.text import Vocabulary


@dataclass(frozen=True)
class Window:
    """`padding` is the id that fills the front. The id `skipped` empties the window."""

    size: int
    padding: int | None
    skipped: int | None

    @classmethod
    def of(cls, layers: Mapping[str, Layer], vocabulary: Vocabulary) -> "Window | None":
        for options in (layer.options for layer in layers.values()):
            if options.get("window"):
                skipped = vocabulary.sos_id if options["skip_start"] else None
                return cls(options["window"], options["padding"], skipped)
        return None

    def slide(self, xp: Any, state: Any, ids: Any, counts: Any) -> tuple[Any, Any, Any]:
        """From (time, batch) ids, `counts` of them real, to a sequence for each step of each.

        Gives their ids (size, time * batch), their lengths, and the state that follows.
        """
        time, batch, places = ids.shape[0], ids.shape[1], xp.arange(self.size)[:, None]
        known = xp.concatenate([state.T.astype("int64"), ids + 1]).flatten()
        following = known.take((places + counts) * batch + xp.arange(batch)).T.astype(state.dtype)
        firsts = batch + xp.arange(time * batch)
        windows = known.take(firsts + places * batch) - 1
        is_gap = windows < 0
        if self.skipped is not None:
            is_gap = is_gap | (abs(windows - self.skipped) < 1)
        empty = xp.where(is_gap, places + 1, 0).max(axis=0)
        if self.padding is not None:
            return xp.where(places < empty, self.padding, windows), 0 * empty + self.size, following
        shifted = known.take(firsts + xp.minimum(places + empty, self.size - 1) * batch)
        return xp.maximum(shifted - 1, 0), self.size - empty, following


def mirrored(xp: Any, mask: Any) -> Any:
    """For each step of each sequence, the one as far from its end."""
    return xp.maximum(mask.sum(axis=0) - 1 - xp.arange(mask.shape[0])[:, None], 0)
