import pytest

from looptop.model.code.frames import Frame, Origin
from looptop.ui.widgets.code import folder_of


@pytest.mark.parametrize(
    ("file", "origin", "folder"),
    [
        ("/usr/lib/python3.12/json/decoder.py", Origin.RUNTIME, "python3.12/json"),
        ("/srv/env/lib/python3.12/site-packages/urllib3/util/wait.py", Origin.LIBRARY, "urllib3/util"),
        ("/srv/node_modules/express/node_modules/qs/lib/parse.js", Origin.LIBRARY, "qs/lib"),
        ("/srv/env/site-packages/shop/cart.py", Origin.APP, "/srv/env/site-packages/shop"),
        ("<string>", Origin.RUNTIME, ""),
    ],
)
def test_a_library_is_shown_by_its_package_and_the_app_by_its_path(file, origin, folder):
    assert folder_of(Frame(file, 1, "run", origin)) == folder
