package traps;

import org.junit.jupiter.api.*;

class Skip {
  @Test @Disabled("waits") void adds() {}
}
