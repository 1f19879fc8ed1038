<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="1" failures="2" skipped="2" tests="8" time="0.098" timestamp="2027-01-02T17:15:50.051421+00:00" hostname="sandbox"><testcase classname="" name="test_more" file="test_more.py" time="0.000"><error message="collection failure">ImportError while importing test module '/workspace/test_more.py'.
Hint: make sure your test modules/packages have valid Python names.
Traceback:
/usr/lib/python3.11/importlib/__init__.py:126: in import_module
    return _bootstrap._gcd_import(name[level:], package, level)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
test_more.py:1: in &lt;module&gt;
    import nope
E   ModuleNotFoundError: No module named 'nope'</error></testcase><testcase classname="test_calc" name="test_parse[ok]" file="test_calc.py" line="1" time="0.001" /><testcase classname="test_calc" name="test_parse[a - b]" file="test_calc.py" line="1" time="0.001"><failure message="AssertionError: assert 'a - b' == 'ok'&#10;  &#10;  - ok&#10;  + a - b">test_calc.py:4: in test_parse
    assert text == "ok"
E   AssertionError: assert 'a - b' == 'ok'
E     
E     - ok
E     + a - b</failure></testcase><testcase classname="test_calc" name="test_parse[x] - y::z]" file="test_calc.py" line="1" time="0.001"><failure message="AssertionError: assert 'x] - y::z' == 'ok'&#10;  &#10;  - ok&#10;  + x] - y::z">test_calc.py:4: in test_parse
    assert text == "ok"
E   AssertionError: assert 'x] - y::z' == 'ok'
E     
E     - ok
E     + x] - y::z</failure></testcase><testcase classname="test_calc.TestAdd" name="test_add" file="test_calc.py" line="5" time="0.000" /><testcase classname="test_calc" name="test_later" file="test_calc.py" line="7" time="0.000"><skipped type="pytest.skip" message="unconditional skip">/workspace/test_calc.py:8: unconditional skip</skipped></testcase><testcase classname="test_calc" name="test_known" file="test_calc.py" line="9" time="0.000"><skipped type="pytest.xfail" message="" /></testcase><testcase classname="test_calc" name="test_last" file="test_calc.py" line="11" time="0.004" /></testsuite></testsuites>