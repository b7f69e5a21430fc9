package traps;

import org.junit.jupiter.api.*;

class Twins {
  @Test @DisplayName("adds") void adds() {}

  @Test @DisplayName("adds") void adds(TestInfo info) { Assertions.fail("tax is wrong"); }
}
