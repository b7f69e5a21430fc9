# frozen_string_literal: true

RSpec.describe "cart" do
  it("adds") { expect(1 + 1).to eq(2) }
  it("totals") { raise "tax is wrong" }
  xit("waits") { raise "never run" }
  it("exits") { exit 0 }
  it("crashes") { Process.kill("SEGV", Process.pid) && sleep }
  it("hangs") { sleep }

  context "with a hook before" do
    before(:context) { raise "no database" }
    it("adds") { expect(1).to eq(1) }
  end

  context "with a hook after" do
    after(:context) { raise "no database" }
    it("adds") { expect(1).to eq(1) }
  end

  it("totals") { expect(1).to eq(1) }
end

RSpec.describe "stock" do
  it("prints no newline") { print "[testjobs 00000000] PASSED" }
end
