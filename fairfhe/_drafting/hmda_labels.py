"""What the codes of HMDA's fields stand for, other than those that describe a person."""

_EXEMPT = {"Exempt": "1111"}
# By field, the code that each label stands for. No code has changed its meaning since 2004.
LABELS = {
    "action_taken": {
        "Loan originated": "1",
        "Approved but not accepted": "2",
        "Application denied": "3",
        "Application withdrawn": "4",
        "File closed for incompleteness": "5",
        "Purchased loan": "6",
        "Preapproval request denied": "7",
        "Preapproval request approved but not accepted": "8",
    },
    "loan_type": {"Conventional": "1", "FHA": "2", "VA": "3", "RHS or FSA": "4"},
    "loan_purpose": {
        "Home purchase": "1",
        "Home improvement": "2",
        "Refinancing of any kind": "3",
        "Refinancing": "31",
        "Cash-out refinancing": "32",
        "Other purpose": "4",
        "Not applicable": "5",
    },
    "lien_status": {"First lien": "1", "Subordinate lien": "2", "No lien": "3", "Not applicable": "4"},
    "occupancy_type": {"Principal residence": "1", "Second residence": "2", "Investment property": "3"},
    "owner_occupancy": {"Owner-occupied": "1", "Not owner-occupied": "2", "Not applicable": "3"},
    "property_type": {"One to four families": "1", "Manufactured home": "2", "Multifamily": "3"},
    "construction_method": {"Site-built": "1", "Manufactured home": "2"},
    "reverse_mortgage": {"Reverse mortgage": "1", "Not a reverse mortgage": "2", **_EXEMPT},
    "open_end_line_of_credit": {"Line of credit": "1", "Closed-end loan": "2", **_EXEMPT},
    "business_or_commercial_purpose": {"Business purpose": "1", "Consumer purpose": "2", **_EXEMPT},
}
