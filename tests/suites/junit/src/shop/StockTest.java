package shop;

import org.junit.jupiter.api.*;

class StockTest extends Goods {
  @Test void counts() { System.out.print("no newline"); }
}
