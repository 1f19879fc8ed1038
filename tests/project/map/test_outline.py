import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.project.map.links import tests_for as linked
from astra.project.map.outline import outline
from astra.project.map.profile import FileProfile
from astra.project.roles import role

SOURCES = {
    "p/q/a.py": (
        "import os.path as p\nfrom ..m import n\nclass A:\n  async def f(self): ...",
        "3 A|4 f",
        "os/path p/m p/m/n",
    ),
    "p/a.js": (
        "import x from './x.js'\nconst y = require('y'); log('z')\nconst f = () => 1\nclass A { m() {} }",
        "3 f|4 A|4 m",
        "p/x.js y",
    ),
    "p/a.ts": ("export * from '../x'\ninterface I {}\ntype T = 1\nfunction f<T>() {}", "2 I|3 T|4 f", "x"),
    "a.tsx": ("const View = () => <div>hi</div>", "1 View", ""),
    "a.go": ('package a\nimport "x.org/y"\ntype T int\nfunc (T) M() {}\nfunc F() {}', "3 T|4 M|5 F", "x.org/y"),
    "a.rs": ("use c::{d, e::F};\nuse g::h::*;\nstruct S;\nimpl S { fn f() {} }", "3 S|4 f", "c/d c/e/F g/h"),
    "A.java": ("import a.b.C;\nrecord R() {}\nclass A { void m() {} }", "2 R|3 A|3 m", "a/b/C"),
}


@pytest.mark.parametrize("path", SOURCES)
@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_symbols_and_imports(path, mark, newline):
    source, symbols, imports = SOURCES[path]
    found = outline(path, (mark + source.replace("\n", newline)).encode())
    assert (found[0].splitlines(), sorted(found[1].split())) == (symbols.split("|"), imports.split())


@given(st.sampled_from(list(SOURCES)), st.integers(0, 80), st.binary(max_size=20))
def test_damaged_source_gives_well_formed_lines(path, place, junk):
    source = SOURCES[path][0].encode()
    symbols, _ = outline(path, source[:place] + junk + source[place:])
    assert all(line.partition(" ")[0].isdigit() for line in symbols.splitlines())


TESTS = {
    "tests/test_cart.py": "",
    "tests/test_flow.py": "from shop.cart import total",
    "tests/test_other.py": "from shop import tax\nimport cart_tools",
    "web/cart.test.ts": "",
    "web/test/flow.js": "import {a} from '../ui/index.js'",
    "pkg/all_test.go": "",
    "other/cart_test.go": "",
    "tests/flow.rs": "use shop::cart::Total;",
    "src/test/java/FlowTest.java": "import org.shop.Cart;",
    "src/test/java/CartTest.java": "",
}


@pytest.mark.parametrize(
    ("changed", "tests"),
    [
        ("src/shop/cart.py", "tests/test_cart.py tests/test_flow.py"),
        ("shop/tax.py web/cart.test.ts", "web/cart.test.ts tests/test_other.py"),
        ("web/cart.tsx web/ui/index.ts", "web/cart.test.ts web/test/flow.js"),
        ("pkg/cart.go", "pkg/all_test.go"),
        ("src/cart/mod.rs", "tests/flow.rs"),
        ("src/main/java/org/shop/Cart.java", "src/test/java/CartTest.java src/test/java/FlowTest.java"),
        ("README.md tests/test_deleted.py", ""),
    ],
)
def test_links(changed, tests):
    entries = {
        path: FileProfile(0, 0, role(path), imports=outline(path, text.encode())[1]) for path, text in TESTS.items()
    }
    assert linked(changed.split(), entries) == tests.split()
