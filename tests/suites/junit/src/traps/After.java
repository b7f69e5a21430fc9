package traps;

import org.junit.jupiter.api.*;

class After {
  @Test void adds() {}

  @AfterAll static void check() { throw new IllegalStateException("rows are left"); }
}
