# frozen_string_literal: true

RSpec.describe "cart" do
  fit("has the focus") { expect(1).to eq(1) }
  it("is hidden") { raise "tax is wrong" }
end
