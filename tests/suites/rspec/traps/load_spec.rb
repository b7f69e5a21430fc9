# frozen_string_literal: true

RSpec.describe("cart") { it("is never reached") { expect(1).to eq(1) } }
raise LoadError, "a library is missing"
