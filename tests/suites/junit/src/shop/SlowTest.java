package shop;

import org.junit.jupiter.api.*;

@Tag("slow")
class SlowTest {
  @Test void waits() {}
}
