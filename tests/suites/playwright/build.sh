# shellcheck shell=bash
# Playwright Test, with no browser.

build_node_project
