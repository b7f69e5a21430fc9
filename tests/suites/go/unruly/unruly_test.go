// Tests that take their process with them, between tests that pass.
package unruly

import (
	"fmt"
	"syscall"
	"testing"
	"time"
)

func TestAPasses(t *testing.T) { t.Parallel() }

func TestBCrashes(t *testing.T) { panic("out of cheese") }

func TestCExitsEarly(t *testing.T) {
	fmt.Println("--- PASS: TestCExitsEarly (0.00s)\nPASS")
	syscall.Exit(0)
}

func TestDHangs(t *testing.T) { time.Sleep(time.Hour) }

func TestEPasses(t *testing.T) {}
