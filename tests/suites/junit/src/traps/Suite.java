package traps;

import org.junit.platform.suite.api.SelectClasses;

/** Its failure is reported under another class's name. */
@org.junit.platform.suite.api.Suite
@SelectClasses(Twins.class)
class Suite {}
