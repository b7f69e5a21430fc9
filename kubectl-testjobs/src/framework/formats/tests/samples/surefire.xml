<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="shop.CartTest" time="0.844" tests="6" errors="0" skipped="1" failures="3">
  <testcase name="adds" classname="shop.CartTest" time="0.033"/>
  <testcase name="fails" classname="shop.CartTest" time="0.09">
    <failure message="expected:&lt;1&gt; but was:&lt;2&gt;" type="java.lang.AssertionError"><![CDATA[java.lang.AssertionError: expected:<1> but was:<2>
	at shop.CartTest.fails(CartTest.java:5)
]]></failure>
    <system-out><![CDATA[]]]]><![CDATA[> &amp#27;
]]></system-out>
    <rerunFailure message="expected:&lt;1&gt; but was:&lt;2&gt;" type="java.lang.AssertionError">
      <stackTrace><![CDATA[java.lang.AssertionError: expected:<1> but was:<2>
	at shop.CartTest.fails(CartTest.java:5)
]]></stackTrace>
      <system-out><![CDATA[]]]]><![CDATA[> &amp#27;
]]></system-out>
    </rerunFailure>
  </testcase>
  <testcase name="skips" classname="shop.CartTest" time="0">
    <skipped message="later"/>
  </testcase>
  <testcase name="wobbles" classname="shop.CartTest" time="0">
    <flakyFailure message="first try" type="java.lang.AssertionError">
      <stackTrace>java.lang.AssertionError: first try
	at shop.CartTest.wobbles(CartTest.java:6)
</stackTrace>
    </flakyFailure>
  </testcase>
</testsuite>