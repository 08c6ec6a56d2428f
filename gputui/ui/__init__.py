"""The live screen. Input changes the state that a Monitor owns, the state is drawn, and Textual shows the lines."""
