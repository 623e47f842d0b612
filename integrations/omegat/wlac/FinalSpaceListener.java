package wlac;

import java.awt.event.KeyAdapter;
import java.awt.event.KeyEvent;
import javax.swing.text.JTextComponent;

/** After a phrase that ends with a space, a typed space is dropped and punctuation replaces the space. */
final class FinalSpaceListener extends KeyAdapter {
    private static final int NO_OFFSET = -1;

    private int spaceEndOffset = NO_OFFSET;
    private String closingMarks = "";

    /** {@code endOffset} is the caret after the accept. French has a space before some marks. */
    void recordAccept(boolean endsWithSpace, int endOffset, boolean isFrench) {
        spaceEndOffset = endsWithSpace ? endOffset : NO_OFFSET;
        closingMarks = isFrench ? ".,)" : ".,);:!?";
    }

    @Override
    public void keyTyped(KeyEvent event) {
        char typed = event.getKeyChar();
        if (typed == '\n') {
            return; // the Enter that accepted the phrase
        }
        JTextComponent editor = (JTextComponent) event.getComponent();
        if (editor.getCaretPosition() == spaceEndOffset && editor.getSelectedText() == null) {
            if (typed == ' ') {
                event.consume();
            } else if (closingMarks.indexOf(typed) >= 0) {
                editor.select(spaceEndOffset - 1, spaceEndOffset);
            }
        }
        spaceEndOffset = NO_OFFSET;
    }
}
