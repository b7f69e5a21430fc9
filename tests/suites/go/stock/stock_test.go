// A test with the same name as one in cart.
package stock

import "testing"

func TestTotal(t *testing.T) { t.Fatal("out of stock") }
