package traps;

import org.junit.jupiter.api.*;

/** The image lacks this class. */
class Missing {}

class LoadTest extends Missing {
  @Test void adds() {}
}
