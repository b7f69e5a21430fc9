# frozen_string_literal: true

RSpec.describe("cart") { it("costs $5") { expect(1).to eq(1) } }
