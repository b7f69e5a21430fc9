package shop;

import org.junit.jupiter.api.*;

/** The report gives its nested test this class, and not the one that inherits it. */
abstract class Goods {
  @Nested class Weighed {
    @Test void isPositive() {}
  }
}
