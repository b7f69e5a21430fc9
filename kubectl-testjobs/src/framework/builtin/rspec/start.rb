# frozen_string_literal: true

# Starts the project's RSpec, under Bundler if there is a Gemfile, with no shell and no binstub.

# No library may be loaded before Bundler has chosen the library's version.
folders = [Dir.pwd]
folders << File.dirname(folders.last) until folders.last == "/"
has_gemfile = folders.product(%w[Gemfile gems.rb]).any? { |parts| File.file?(File.join(parts)) }
require "bundler/setup" if has_gemfile || ENV.key?("BUNDLE_GEMFILE")
require "rspec/core"

# RSpec searches its default path only when the program has this name.
$PROGRAM_NAME = "rspec"
RSpec::Core::Runner.invoke
