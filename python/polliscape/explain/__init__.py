"""Which pixels a visitation network relies on."""
