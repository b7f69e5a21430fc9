package traps;

import org.junit.jupiter.api.*;

class Before {
  @BeforeAll static void connect() { throw new IllegalStateException("no database"); }

  @Test void adds() {}
}
