<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="0" failures="1" skipped="0" tests="2" time="0.237" timestamp="2027-01-02T17:15:39.491932+00:00" hostname="sandbox"><testcase classname="test_calc" name="test_parse[ok]" file="test_calc.py" line="1" time="0.002" /><testcase classname="test_calc" name="test_parse[a - b]" file="test_calc.py" line="1" time="0.002"><failure message="AssertionError: assert 'a - b' == 'ok'&#10;  &#10;  - ok&#10;  + a - b">test_calc.py:4: in test_parse
    assert text == "ok"
E   AssertionError: assert 'a - b' == 'ok'
E     
E     - ok
E     + a - b</failure></testcase></testsuite></testsuites>