<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="5" failures="2" errors="0" time="116.621217">
	<testsuite tests="5" failures="2" time="0.025000" name="example.com/shop" timestamp="2026-12-27T12:33:00Z">
		<testcase classname="example.com/shop" name="TestSizes/large" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestSizes/large&#xA;    a_test.go:4: too large&#xA;--- FAIL: TestSizes/large (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/shop" name="TestSizes" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestSizes&#xA;--- FAIL: TestSizes (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/shop" name="TestSkips" time="0.000000">
			<skipped message="=== RUN   TestSkips&#xA;    a_test.go:5: later&#xA;--- SKIP: TestSkips (0.00s)&#xA;"></skipped>
		</testcase>
		<testcase classname="example.com/shop" name="TestAdds" time="0.000000"></testcase>
		<testcase classname="example.com/shop" name="TestSizes/small" time="0.000000"></testcase>
	</testsuite>
</testsuites>