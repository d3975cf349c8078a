"""All of a user's photos as training sets: the whole, and the whole less each fold."""

from collections.abc import Mapping, Sequence

from awe_spec.data.dataset import ImageSet
from awe_spec.data.images import ImageFile
from awe_spec.data.splits import ANY_SHOTS, Splits

SEED = 1
NO_PHOTOS = ImageSet((), ())


class Photos(Splits):
    """Photos to train on, all of which are shots, those that are held out, and a pool of unlabelled ones."""

    def __init__(
        self,
        name: str,
        classes: list[str],
        train: Sequence[Sequence[ImageFile]],
        test: ImageSet,
        pool: ImageSet = NO_PHOTOS,
    ) -> None:
        self.name, self.classes, self.test, self.pool = name, classes, test, pool
        super().__init__({(SEED, ANY_SHOTS): train})
        self.class_sizes = [len(files) for files in train]
        self.depth = max(self.class_sizes)
        self.val, self.synsets, self.digest = ImageSet([], []), [], name
        self.capped = self.val_capped = False

    @property
    def unlabelled(self) -> ImageSet:
        return self.pool


def held_out_folds(
    classes: list[str],
    by_class: Sequence[Sequence[ImageFile]],
    count: int,
    copies: Mapping[str, str] = {},
    pool: ImageSet = NO_PHOTOS,
) -> list[Photos]:
    """Every photo is held out once, together with its copies, unless its class would be left empty.

    `copies` names the group of copies of each hash.
    """

    def group(file: ImageFile) -> str:
        return copies.get(file.sha256, file.sha256)

    fold_of: dict[str, int | None] = {}
    groups = [list(dict.fromkeys(map(group, files))) for files in by_class]
    for label, names in enumerate(groups):
        for rank, name in enumerate(names):
            fold_of.setdefault(name, (rank + label) % count)
    for names in groups:
        if names and len({fold_of[name] for name in names}) == 1:
            fold_of[names[0]] = None
    folds = []
    for fold in range(count):
        out = [{file for file in files if fold_of[group(file)] == fold} for files in by_class]
        pairs = sorted((file.sha256, file, label) for label, files in enumerate(out) for file in files)
        if pairs:
            train = [
                [file for file in files if file not in held]
                for files, held in zip(by_class, out, strict=True)
            ]
            folds.append(
                Photos(
                    f"fold {fold + 1}",
                    classes,
                    train,
                    ImageSet([file for _, file, _ in pairs], [label for *_, label in pairs]),
                    pool,
                )
            )
    return folds
