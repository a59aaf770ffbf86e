import re

import tinygrad_mlp as tg

from .. import graphs


def test_frames_are_numbered_alike_in_size_and_fill_in(tmp_path):
    example = tg.examples.mazur()
    lesson = tg.explain(example.result)
    paths = lesson.save_frames(tmp_path / "slides")
    frames = [path.read_text(encoding="utf-8") for path in paths]
    assert [path.name for path in paths] == [f"step_{k:02}.svg" for k in range(len(lesson))]
    assert len({re.search(r'viewBox="[^"]*"', frame)[0] for frame in frames}) == 1
    assert ("v₁ = ?" in frames[0], "v₁ = 0.3775" in frames[1]) == (True, True)
    assert example.net.layers[0].W.data[0, 0] == 0.15
    assert not example.net.layers[0].W.grad.any()


def test_png_frames_with_awkward_labels(tmp_path):
    paths = tg.explain(graphs.awkwardly_labelled()).save_frames(tmp_path, "png")
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in paths)
