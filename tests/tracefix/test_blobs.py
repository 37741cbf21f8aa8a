from tracefix.blobs import Slot
from tracefix.blobs.folder import FolderBlobs
from tracefix.dossier import Text


def test_the_first_write_wins_even_against_one_that_began_earlier(tmp_path):
    slot = Slot(FolderBlobs(tmp_path), "a/b.json", Text)

    def slow():
        slot.once(lambda: Text(text="quick"))
        return Text(text="slow")

    assert slot.get() is None
    assert slot.once(slow).text == "quick"
    assert [file.name for file in (tmp_path / "a").iterdir()] == ["b.json"]
