"""Saving a figure. Each has fixed margins, because matplotlib's layout engines draw it twice."""

import os

from matplotlib.figure import Figure

from pulmoseg.image.atomic import whole_file


def save_figure(figure: Figure, path: str | os.PathLike[str], dpi: int = 100) -> None:
    with whole_file(path) as temporary:
        figure.savefig(temporary, dpi=dpi, pil_kwargs={"compress_level": 3})
