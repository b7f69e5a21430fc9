<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="CartTest" file="/shop/CartTest.php" tests="5" assertions="2" errors="2" warnings="0" failures="1" skipped="1" time="0.005025">
    <testcase name="testAdds" class="CartTest" classname="CartTest" file="/shop/CartTest.php" line="5" assertions="1" time="0.003295"/>
    <testcase name="testFails" class="CartTest" classname="CartTest" file="/shop/CartTest.php" line="6" assertions="1" time="0.000833">
      <failure type="PHPUnit\Framework\ExpectationFailedException">CartTest::testFails
Failed asserting that 2 is identical to 3.

/shop/CartTest.php:6</failure>
    </testcase>
    <testcase name="testThrows" class="CartTest" classname="CartTest" file="/shop/CartTest.php" line="7" assertions="0" time="0.000266">
      <error type="RuntimeException">CartTest::testThrows
RuntimeException: &lt;no&gt; &amp;  stock

/shop/CartTest.php:7</error>
    </testcase>
    <testcase name="testSkips" class="CartTest" classname="CartTest" file="/shop/CartTest.php" line="8" assertions="0" time="0.000299">
      <skipped/>
    </testcase>
    <testsuite name="CartTest::testSizes" tests="1" assertions="0" errors="1" warnings="0" failures="0" skipped="0" time="0.000333">
      <testcase name="Error" assertions="0" time="0.000333">
        <error type="PHPUnit\Framework\Error">Error
The data provider specified for CartTest::testSizes is invalid.
PHPUnit\Util\Exception: The data set for the @testWith annotation cannot be parsed: Syntax error</error>
      </testcase>
    </testsuite>
  </testsuite>
</testsuites>
