<?xml version="1.0" encoding="UTF-8"?>
<testsuites time="0.082">
<testsuite name="cart.bats" tests="3" failures="1" errors="0" skipped="1" time="0.082" timestamp="2026-12-27T12:33:00" hostname="">
    <testcase classname="cart.bats" name="adds" time="0.035" />
    <testcase classname="cart.bats" name="fails #12" time="0.047">
        <failure type="failure">(in test file cart.bats, line 5)
  `echo &quot;no stock&quot;; [ 1 = 2 ]&#39; failed
no stock</failure>
    </testcase>
    <testcase classname="cart.bats" name="skips" time="0">
        <skipped>later</skipped>
    </testcase>

</testsuite>
</testsuites>
