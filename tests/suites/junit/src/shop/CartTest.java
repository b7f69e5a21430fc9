package shop;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import org.junit.jupiter.api.*;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CartTest {
  @Test void adds() {}

  @Test void taxes() { assertEquals(19, 20, "tax is wrong"); }

  @Test void ships() { assumeTrue(false, "no carrier"); }

  @ParameterizedTest @ValueSource(ints = {1, 2}) void holds(int items) {}

  @Nested class WhenEmpty {
    @Test void isFree() {}
  }
}
