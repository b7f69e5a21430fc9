# frozen_string_literal: true

# Each setting would hide a result.
RSpec.configure do |config|
  config.fail_fast = true
  config.filter_run_when_matching :focus
  config.order = :random
end
