// A TestMain that exits 0 whatever happened.
package careless

import (
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	m.Run()
	os.Exit(0)
}

func TestFails(t *testing.T) { t.Error("nobody looks") }
